// Reads an OTLP profiles request with the Collector's own types, and prints each sample:
// its rank, its nanoseconds, and its functions from the innermost outward.
package main

import (
	"fmt"
	"log"
	"os"

	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
)

func main() {
	body, err := os.ReadFile(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	request := pprofileotlp.NewExportRequest()
	unmarshal := request.UnmarshalProto
	if os.Args[1] == "http/json" {
		unmarshal = request.UnmarshalJSON
	}
	if err := unmarshal(body); err != nil {
		log.Fatal(err)
	}
	tables := request.Profiles().Dictionary()
	for _, resource := range request.Profiles().ResourceProfiles().All() {
		rank, _ := resource.Resource().Attributes().Get("hpc.rank")
		for _, sample := range resource.ScopeProfiles().At(0).Profiles().At(0).Samples().All() {
			fmt.Print(rank.AsString(), " ", sample.Values().At(0))
			for _, location := range tables.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
				line := tables.LocationTable().At(int(location)).Lines().At(0)
				function := tables.FunctionTable().At(int(line.FunctionIndex()))
				fmt.Printf(" %s:%d", tables.StringTable().At(int(function.NameStrindex())), line.Line())
			}
			fmt.Println()
		}
	}
}
