# Images that only the test cluster needs. Each holds one static program and no C library.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS packages
RUN apt-get update -qq && apt-get install -qqy --no-install-recommends busybox-static catatonit \
    && mkdir -p /busybox/bin && mkdir -m 1777 /busybox/tmp && cp /bin/busybox /busybox/bin/ \
    && for name in $(busybox --list | grep -vx busybox); do ln -s busybox "/busybox/bin/$name"; done

FROM scratch AS busybox
COPY --from=packages /busybox /
ENV PATH=/bin
USER 65532:65532
CMD ["sh"]

FROM scratch AS pause
COPY --from=packages /usr/bin/catatonit /pause
USER 65535:65535
ENTRYPOINT ["/pause", "-P"]
