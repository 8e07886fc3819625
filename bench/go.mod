module github.com/retry/retry/bench

go 1.26.0

require (
	github.com/avast/retry-go/v5 v5.1.0
	github.com/aws/aws-sdk-go-v2 v1.49.0
	github.com/cenkalti/backoff/v4 v4.3.0
	github.com/cenkalti/backoff/v7 v7.1.0
	github.com/failsafe-go/failsafe-go v0.9.8
	github.com/retry/retry v0.0.0
	github.com/sethvargo/go-retry v0.7.0
)

require (
	github.com/aws/smithy-go v1.28.11 // indirect
	github.com/bits-and-blooms/bitset v1.24.4 // indirect
	github.com/grpc-ecosystem/go-grpc-middleware/v2 v2.3.4 // indirect
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	github.com/hashicorp/go-retryablehttp v0.7.8 // indirect
	github.com/influxdata/tdigest v0.0.1 // indirect
	github.com/sony/gobreaker/v2 v2.4.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/net v0.60.0 // indirect
	golang.org/x/sys v0.48.0 // indirect
	golang.org/x/text v0.42.0 // indirect
	golang.org/x/time v0.16.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260817212433-ac3dfec99bb1 // indirect
	google.golang.org/grpc v1.85.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace github.com/retry/retry => ../
