version: v2
clean: true
inputs:
  - directory: ../../protos
  - directory: protos
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
