"""The gRPC server around `Service`. No other part of the server knows of sockets or statuses."""
