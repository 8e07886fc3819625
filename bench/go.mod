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
)

replace github.com/retry/retry => ../
