# Each key of the spec is a variable, spelled as in the resource. These hold where the spec is silent.
greeting: Hello
