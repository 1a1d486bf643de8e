FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=unknown
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/dashboard ./cmd/dashboard \
    && for arch in amd64 arm64; do \
        CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -ldflags "-s -w" -o /out/sandboard-guest-linux-$arch ./internal/guest/cmd || exit; \
    done

# There is no bubblewrap, which a container's default profile would not let run.
# Commands need a docker, e2b or kubernetes provider.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 sandboard \
    && install -d -o sandboard -m 0700 /data
COPY --from=build /out/ /usr/local/bin/
USER 10001
ENV SANDBOARD_DATA=/data SANDBOARD_LISTEN=0.0.0.0:8080 SANDBOARD_LOG_FORMAT=json
VOLUME /data
EXPOSE 8080
HEALTHCHECK CMD curl -fsS "http://127.0.0.1:${SANDBOARD_LISTEN##*:}/healthz" || exit 1
ENTRYPOINT ["dashboard"]
