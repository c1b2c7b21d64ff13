# Images that only the test cluster needs. The first two hold one static program and no C library.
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

# Unpacked and not installed: that is quick, and it then runs only by the variables below.
FROM packages AS unpacked
RUN cd /tmp && apt-get download -qq pypy3 pypy3-lib libexpat1 libffi8 libncursesw6 \
    && for package in *.deb; do dpkg --extract "$package" /unpacked; done \
    && mkdir -p /pypy/bin /pypy/lib && cd /unpacked && cp -a usr/bin/pypy3* /pypy/bin/ && cp -a usr/lib/pypy3* /pypy/lib/ \
    && find . -path '*-linux-gnu/lib*.so*' -exec cp -a {} /pypy/lib/ ';' && ln -s pypy3 /pypy/bin/python3

FROM ${BASE} AS pypy
COPY --from=unpacked /pypy /opt/pypy
ENV PATH=/opt/pypy/bin:/usr/bin:/bin LD_LIBRARY_PATH=/opt/pypy/lib PYTHONHOME=/opt/pypy PYTHONPATH=/opt/pypy/lib/pypy3.9
USER 65532:65532

# Someone else's image: a project of root's, users of its own, a private folder, a link and volumes.
FROM busybox AS project
USER 0
RUN mkdir -p /etc /testbed/src /root/app /data /sealed /srv/cache /run /var /opt/private && ln -s /run /var/run && ln -s /proc /kernel \
    && printf 'root:x:0:0::/root:/bin/sh\npostgres:x:70:70::/:/bin/sh\nsandbox:x:1000:1000::/:/bin/false' > /etc/passwd \
    && cd /testbed && echo old > src/code && echo '*.log' > .gitignore && printf '#!/bin/sh\necho ran' > test \
    && chmod 555 test src && ln -s src/code link && touch -d '2020-01-01 00:00:00' test \
    && dd if=/dev/zero of=/opt/large bs=1M count=3 && echo secret > /opt/private/key && chmod 600 /opt/private/key \
    && chmod 700 /root && chmod 777 /data && echo seeded > /data/seed
VOLUME /data /sealed /srv/cache

# Programs that know no proxy, and servers for them, as Debian ships them.
FROM ${BASE} AS services
RUN apt-get update -qq && mkdir -p /usr/share/man/man1 /usr/share/man/man7 \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends \
        openjdk-17-jdk-headless openssh-client openssh-server postgresql-15 \
    && apt-get clean && useradd --uid 1000 --password '*' --home-dir /tmp guest
ENV PATH=/usr/lib/postgresql/15/bin:/usr/sbin:/usr/bin:/bin
