# From the project's root: docker build -f deploy/Dockerfile -t weft .
# BASE may be any Debian or Ubuntu image; without nvcc in it, Weft is built for host memory only.
ARG BASE=nvidia/cuda:13.0.1-devel-ubuntu24.04

FROM ${BASE} AS dependencies
COPY scripts/packages.tsv /tmp/packages.tsv
# Open MPI and ssh are for an MPIJob; Graphviz draws the topology in reports.
RUN awk -F'\t' '$1 == "build" && $2 != "-" { print $2 }' /tmp/packages.tsv >/tmp/packages \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/packages apt-get install -y --no-install-recommends \
         graphviz ibverbs-providers openmpi-bin openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /tmp/packages*

FROM dependencies AS build
WORKDIR /source
COPY . .
RUN cmake --preset release && cmake --build build/release && cmake --install build/release --prefix /opt/weft

FROM dependencies
COPY --from=build /opt/weft /usr/local
# An MPIJob's pods have new names in each job, and get their keys from a read-only Secret.
RUN ldconfig && mkdir -p /run/sshd \
    && printf 'Host *-worker-*\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n' \
         >/etc/ssh/ssh_config.d/mpijob.conf \
    && printf 'StrictModes no\nPasswordAuthentication no\n' >/etc/ssh/sshd_config.d/mpijob.conf
CMD ["weft", "info"]
