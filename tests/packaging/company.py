"""The names and the version that the tests build the packages under."""

NPM_SCOPE = "@acme"
JAVA_GROUP = "example.callprep-tests"
# With a capital, which a GOPROXY has to escape.
GO_MODULE = "callprep-tests.example/Platform/callprep"
VERSION = "0.987.6"
