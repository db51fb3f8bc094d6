# From the repository's root: docker build -f docker/Dockerfile -t flink-isca:0.1.0 .
# See docs/reference/image.md.
ARG FLINK=2.2.1
FROM docker.io/library/flink:$FLINK-scala_2.12-java17
ARG FLINK

USER root
ENV PATH=/opt/isca/bin:$PATH FLINK_ISCA_JARS=/opt/flink/lib

COPY pyproject.toml README.md /tmp/source/
COPY flink_isca /tmp/source/flink_isca
# PyFlink has no wheel for Arm, so pip needs a compiler there.
RUN compiler=$([ "$(uname -m)" = x86_64 ] || echo python3-dev g++) \
    && apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv $compiler \
    && python3 -m venv /opt/isca \
    && pip install --no-cache-dir "/tmp/source[report]" "apache-flink==$FLINK" \
    && apt-get purge -y --auto-remove $compiler \
    && rm -r /tmp/source /var/lib/apt/lists/*

# Compiling for a named CPU lets every node use the kernels built here, and gives the same bits on
# all of them. ENV cannot follow the architecture, so Python sets the variable as it starts.
ARG CPU=""
RUN cpu=${CPU:-$([ "$(uname -m)" = x86_64 ] && echo x86-64-v3 || echo neoverse-n1)} \
    && echo "import os; os.environ.update(NUMBA_CPU_NAME='$cpu', NUMBA_CPU_FEATURES='')" \
        > "$(python -c 'import site; print(site.getsitepackages()[0])')/cpu.pth" \
    && flink-isca prepare

RUN mkdir /opt/flink/plugins/s3-fs-hadoop \
    && ln -s /opt/flink/opt/flink-s3-fs-hadoop-*.jar /opt/flink/plugins/s3-fs-hadoop/ \
    && install -d -o flink -g flink /state

USER 9999
