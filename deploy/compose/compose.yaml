# One daemon, for one machine or for trying things out.
#
#   docker compose up                   gRPC on localhost:7433, the page at http://localhost:7480/
#   docker compose --profile demo up    also a job, and two hosts that join it and print their ranks
name: topod

x-image: &image
  image: topod
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-client: &client
  <<: *image
  profiles: [demo]
  entrypoint: [topoctl]
  environment:
    TOPOD_SERVER: topod:7433
  healthcheck:
    disable: true

services:
  topod:
    <<: *image
    # Without credentials, so the ports are published to this machine alone.
    command: [--insecure, "--http-listen=0.0.0.0:7480"]
    ports: ["127.0.0.1:7433:7433", "127.0.0.1:7480:7480"]
    volumes: ["data:/var/lib/topod"]
    restart: unless-stopped

  apply:
    <<: *client
    command: [apply, demo, --tp=2, --dp=2]
    depends_on:
      topod: {condition: service_healthy}

  host:
    <<: *client
    command:
      - exec
      - demo
      - --devices=2
      - --
      - sh
      - -c
      - echo "rank $$RANK of $$WORLD_SIZE has tp $$TOPOD_AXIS_TP and dp $$TOPOD_AXIS_DP"
    deploy:
      replicas: 2
    depends_on:
      apply: {condition: service_completed_successfully}

volumes:
  data:
