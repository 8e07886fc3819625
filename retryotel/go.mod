module github.com/retry/retry/retryotel

go 1.26.0

require github.com/retry/retry v0.0.0

replace github.com/retry/retry => ../
