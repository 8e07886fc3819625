version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # The library knows other people's code only by its public signals.
    depguard:
      rules:
        tricks:
          deny:
            - pkg: unsafe
              desc: read only what a package exports
            - pkg: go/version
              desc: test for behaviour, not for a version
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(runtime\.(Stack|Caller|Callers|CallersFrames|FuncForPC|Version)|debug\.ReadBuildInfo)$
          msg: neither the stack nor a version is evidence
        - pattern: ^reflect\.Value\.(Pointer|UnsafeAddr|UnsafePointer)$
          msg: an address is neither an identity nor a random number
        - pattern: ^reflect\.(Value|Type)\.Field(ByName|ByNameFunc|ByIndex|ByIndexErr)?$
          msg: this can read a private field; internal/known/value.go reads the exported ones
    errorlint:
      # The classifier walks error chains itself, and reasons are bare sentinels.
      asserts: false
      comparison: false
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
  exclusions:
    rules:
      - path: (internal/known/value|_test)\.go$
        linters: [forbidigo]
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
