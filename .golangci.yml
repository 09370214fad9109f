version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - lll
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # Imports point one way: from the edges to the public API, to the worker, to the store's contract.
    depguard:
      rules:
        contract:
          files: ["**/internal/store/**", "!$test"]
          list-mode: lax
          allow: [github.com/weir/weir/internal/store]
          deny:
            - pkg: github.com/weir/weir
              desc: the store's contract depends on nothing above it
        core:
          files:
            - "**/internal/audit/**"
            - "**/internal/bulk/**"
            - "**/internal/enqueue/**"
            - "**/internal/erase/**"
            - "**/internal/event/**"
            - "**/internal/flow/**"
            - "**/internal/quota/**"
            - "**/internal/schedule/**"
            - "**/internal/worker/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/weir/weir/internal/bulk
            - github.com/weir/weir/internal/audit
            - github.com/weir/weir/internal/enqueue
            - github.com/weir/weir/internal/event
            - github.com/weir/weir/internal/exactjson
            - github.com/weir/weir/internal/flow
            - github.com/weir/weir/internal/quota
            - github.com/weir/weir/internal/schedule
            - github.com/weir/weir/internal/store
            - github.com/weir/weir/internal/timing
            - github.com/weir/weir/internal/worker
          deny:
            - pkg: github.com/weir/weir
              desc: the core depends on neither the public API, the edges nor a particular store
        stores:
          files: ["**/store/memory/**", "**/store/postgres/**", "**/store/redis/**", "**/store/sqlite/**", "!$test"]
          list-mode: lax
          allow: [github.com/weir/weir/internal/store]
          deny:
            - pkg: github.com/weir/weir
              desc: a store implements the contract, and knows nothing of the policy above it
    errcheck:
      exclude-functions:
        # A failed write to a terminal has nowhere to be reported.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocognit:
      min-complexity: 25
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A test's tables and expected texts read best whole, and a struct tag cannot be wrapped.
      - path: _test\.go
        linters: [gocognit, lll]
      - source: '`(json|doc):".*`'
        linters: [lll]
      # Examples show what users write.
      - path: ^examples/|example_test\.go
        linters: [errcheck, gocritic, revive]

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/weir/weir]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
