# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up -d --build
services:
  loamlight:
    build: { target: cuda }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
