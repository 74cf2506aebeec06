# From the top of a clone: docker build -f deploy/Dockerfile -t toolwharf:0.2.0 .

FROM node:22-bookworm-slim AS node

FROM python:3.12-slim-bookworm AS build
COPY constraints.txt pyproject.toml README.md /src/
COPY gateway /src/gateway
COPY portal /src/portal
COPY registry /src/registry
COPY templates /src/templates
COPY testbench /src/testbench
RUN python -m venv /opt/toolwharf \
    && /opt/toolwharf/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src uv

FROM python:3.12-slim-bookworm
# tini reaps what stdio servers leave behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap libstdc++6 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 toolwharf
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
COPY --from=build /opt/toolwharf /opt/toolwharf

ENV PATH=/opt/toolwharf/bin:$PATH HOME=/home/toolwharf PORTAL_LOG_FORMAT=json
USER 10001
WORKDIR /home/toolwharf
RUN npx --version && uvx --version && toolwharf --help >/dev/null
EXPOSE 8080
ENTRYPOINT ["tini", "--", "toolwharf"]
CMD ["serve", "--host", "0.0.0.0"]
