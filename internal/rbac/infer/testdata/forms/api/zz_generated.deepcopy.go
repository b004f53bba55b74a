package api

func (in *Removed) DeepCopy() *Removed { return in }
