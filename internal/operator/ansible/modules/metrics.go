package modules

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics holds the metrics that playbooks define.
type Metrics struct {
	Registry prometheus.Registerer

	mu     sync.Mutex
	byName map[string]namedMetric
}

type namedMetric struct {
	kind string
	prometheus.Collector
}

type metricChange struct {
	Set              *float64 `json:"set"`
	Observe          *float64 `json:"observe"`
	Add              float64  `json:"add"`
	Subtract         float64  `json:"subtract"`
	Increment        bool     `json:"increment"`
	Decrement        bool     `json:"decrement"`
	SetToCurrentTime bool     `json:"set_to_current_time"`
}

func (c metricChange) delta() float64 {
	delta := c.Add - c.Subtract
	if c.Increment {
		delta++
	}
	if c.Decrement {
		delta--
	}
	return delta
}

type metricArguments struct {
	Name        string        `json:"name"`
	Description string        `json:"description"`
	Counter     *metricChange `json:"counter"`
	Gauge       *metricChange `json:"gauge"`
	Histogram   *metricChange `json:"histogram"`
	Summary     *metricChange `json:"summary"`
}

func (m *Metrics) update(_ context.Context, a metricArguments) (result, error) {
	var kinds []string
	var change metricChange
	for kind, given := range map[string]*metricChange{"counter": a.Counter, "gauge": a.Gauge, "histogram": a.Histogram, "summary": a.Summary} {
		if given != nil {
			kinds, change = append(kinds, kind), *given
		}
	}
	if len(kinds) != 1 {
		return nil, errors.New("give exactly one of counter, gauge, histogram and summary")
	}
	metric, err := m.find(kinds[0], a.Name, a.Description)
	if err != nil {
		return nil, err
	}
	switch metric := metric.(type) {
	case prometheus.Gauge:
		if change.Set != nil {
			metric.Set(*change.Set)
		} else if change.SetToCurrentTime {
			metric.SetToCurrentTime()
		}
		metric.Add(change.delta())
	case prometheus.Counter:
		if change.Add < 0 {
			return nil, fmt.Errorf("%s is a counter, which cannot go down", a.Name)
		}
		metric.Add(change.delta())
	case prometheus.Observer:
		if change.Observe != nil {
			metric.Observe(*change.Observe)
		}
	}
	return result{"changed": true}, nil
}

// find returns a metric, and registers it on first use.
func (m *Metrics) find(kind, name, help string) (prometheus.Collector, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known, ok := m.byName[name]; ok {
		if known.kind != kind {
			return nil, fmt.Errorf("%s is a %s, not a %s", name, known.kind, kind)
		}
		return known.Collector, nil
	}
	var metric prometheus.Collector
	switch kind {
	case "counter":
		metric = prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	case "gauge":
		metric = prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	case "histogram":
		metric = prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help})
	default:
		metric = prometheus.NewSummary(prometheus.SummaryOpts{Name: name, Help: help})
	}
	if err := m.Registry.Register(metric); err != nil {
		return nil, fmt.Errorf("metric %s: %w", name, err)
	}
	if m.byName == nil {
		m.byName = map[string]namedMetric{}
	}
	m.byName[name] = namedMetric{kind, metric}
	return metric, nil
}
