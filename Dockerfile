# UNTESTED: this file has not been built with a container engine.
#
#   docker build -t weir .
#   docker run -p 7420:7420 -v weir:/data -e WEIR_TOKENS="$(openssl rand -hex 16) admin" weir

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /weir ./cmd/weir && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /data /data
COPY --from=build /weir /weir
USER 65532:65532
ENV TMPDIR=/data
WORKDIR /data
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["/weir"]
CMD ["serve", "--listen", ":7420"]
