# A neuro_net server. Mount a project at /project, or copy one there in an image built from this one.
FROM python:3.13-slim AS build
ARG EXTRAS=nats,postgres,redis
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/neuro-net \
    && pip --python /opt/neuro-net/bin/python install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home neuro && install --directory --owner neuro /project
COPY --from=build /opt/neuro-net /opt/neuro-net
# A server on this host does not start until NEURO_NET_AUTH says who may call it.
ENV PATH=/opt/neuro-net/bin:$PATH NEURO_NET_HOST=0.0.0.0 PYTHONUNBUFFERED=1
USER 10001
WORKDIR /project
EXPOSE 30011 8080
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz', timeout=5)"]
ENTRYPOINT ["neuro-net"]
CMD ["serve"]
