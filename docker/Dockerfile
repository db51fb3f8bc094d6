# From the repository's root: docker build -f docker/Dockerfile -t flink-isca .
FROM flink:2.2.1-scala_2.12-java17

USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/isca
ENV PATH=/opt/isca/bin:$PATH

COPY pyproject.toml README.md /tmp/source/
COPY flink_isca /tmp/source/flink_isca
RUN pip install --no-cache-dir /tmp/source && rm -r /tmp/source

# Compiling for a named CPU lets every node use the kernels built here, and gives the same bits on
# all of them.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""
RUN FLINK_ISCA_JARS=/opt/flink/lib flink-isca prepare \
    && install -d -o flink -g flink /state

USER 9999
