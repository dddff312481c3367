services:
  poolhouse:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: poolhouse:0.1.0
    ports: ["127.0.0.1:8000:8000"]
    environment:
      - POOLHOUSE_API_KEY # passed on if it is set
    read_only: true
    tmpfs: ["/tmp:size=16m"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1536m # the bound of docs/reference/settings.md at the default settings
    stop_grace_period: 90s
    restart: unless-stopped
