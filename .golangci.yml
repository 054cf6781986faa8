version: "2"
run:
  build-tags: [integration]
linters:
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, modernize, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    lll: # .ci/run enables it for new and changed lines.
      line-length: 125
    misspell:
      mode: restricted
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tipstream/tipstream]
