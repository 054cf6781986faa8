# From the root of the repository: docker build -f deploy/Dockerfile -t tipstream .
FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -o /out/tipstream ./cmd/tipstream && mkdir /out/data

# SQL needs the C++ library, which this base has.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /out/tipstream /usr/local/bin/tipstream
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV TIPSTREAM_DATA=/data
# A published port does not reach the container's loopback. Beyond it, HTTP requires TIPSTREAM_API_KEY.
ENV TIPSTREAM_HTTP=:8080
EXPOSE 8080
WORKDIR /data
VOLUME /data
ENTRYPOINT ["tipstream"]
CMD ["run"]
