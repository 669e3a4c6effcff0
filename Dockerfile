FROM python:3.11-slim-bookworm AS build
# Drivers for --status-db and `lockd import`, such as oracledb.
ARG DRIVERS=""
WORKDIR /src
COPY . .
# An isolated build would take the newest hatchling instead of the pinned one.
RUN pip install --constraint requirements/dev.txt hatchling \
    && pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
    && python -m venv /opt/lockd \
    && /opt/lockd/bin/pip install --constraint requirements/dev.txt dist/*.whl $DRIVERS

FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 lockd \
    && useradd --uid 10001 --gid 10001 --no-create-home lockd \
    && install -d -o lockd -g lockd -m 0700 /var/lib/lockd
COPY --from=build /opt/lockd /opt/lockd
ENV PATH=/opt/lockd/bin:$PATH
# A number, since Kubernetes cannot tell that a name is not root.
USER 10001:10001
EXPOSE 7420 7421
# No shell in between, so TERM reaches lockd.
ENTRYPOINT ["lockd"]
# No default database: one inside the container would forget its holders when the container is replaced.
CMD ["--help"]
