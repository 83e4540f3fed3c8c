# An image that holds the gyre command and nothing else. It is static, and so is for nodes without GPUs.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -tags nogpu -trimpath -o /out/gyre ./cmd/gyre
RUN mkdir -p /out/home/gyre /out/tmp && chown 65532:65532 /out/home/gyre /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
ENV HOME=/home/gyre
USER 65532:65532
WORKDIR /home/gyre
EXPOSE 8265
ENTRYPOINT ["/gyre"]
