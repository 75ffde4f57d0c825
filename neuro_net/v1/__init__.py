"""The stubs of the gRPC contract, generated from protos/."""
