"""What the end-to-end tests share: real processes, and a stock gRPC client."""
