"""The generated code of the `callprep.v1` contract."""
