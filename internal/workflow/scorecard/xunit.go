package scorecard

import (
	"encoding/xml"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
)

type xunitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Errors     int             `xml:"errors,attr"`
	Properties []xunitProperty `xml:"properties>property"`
	Cases      []xunitCase     `xml:"testcase"`
}

type xunitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type xunitCase struct {
	Name    string  `xml:"name,attr"`
	Failure *string `xml:"failure"`
	Error   *string `xml:"error"`
	Log     string  `xml:"system-out,omitempty"`
}

// WriteXUnit writes results as JUnit XML, with one suite for each test.
func WriteXUnit(w io.Writer, list v1alpha3.TestList) error {
	report := struct {
		XMLName xml.Name     `xml:"testsuites"`
		Name    string       `xml:"name,attr"`
		Suites  []xunitSuite `xml:"testsuite"`
	}{Name: "scorecard"}
	for _, test := range list.Items {
		report.Suites = append(report.Suites, xunitSuiteOf(test))
	}
	data, err := xml.MarshalIndent(report, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(data)+"\n")
	}
	return err
}

func xunitSuiteOf(test v1alpha3.Test) xunitSuite {
	suite := xunitSuite{Name: Name(test.Spec), Tests: len(test.Status.Results), Properties: []xunitProperty{
		{"spec.image", test.Spec.Image}, {"spec.entrypoint", strings.Join(test.Spec.Entrypoint, " ")},
	}}
	for _, key := range slices.Sorted(maps.Keys(test.Spec.Labels)) {
		suite.Properties = append(suite.Properties, xunitProperty{"labels." + key, test.Spec.Labels[key]})
	}
	for _, result := range test.Status.Results {
		testCase, errs := xunitCase{Name: result.Name, Log: result.Log}, strings.Join(result.Errors, "\n")
		switch result.State {
		case v1alpha3.PassState:
		case v1alpha3.FailState:
			testCase.Failure, suite.Failures = &errs, suite.Failures+1
		default:
			testCase.Error, suite.Errors = &errs, suite.Errors+1
		}
		suite.Cases = append(suite.Cases, testCase)
	}
	return suite
}
