# An image that translates and serves, without torch. See docs/install.md.
#   docker build -t aan .
#   docker run --rm -p 127.0.0.1:5000:5000 -v "$PWD/model:/model:ro" aan
FROM python:3.12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/aan
RUN AAN_TRANSLATE_ONLY=1 pip --python /opt/aan/bin/python install ".[serve]"

FROM python:3.12-slim
COPY --from=build /opt/aan /opt/aan
ENV PATH=/opt/aan/bin:$PATH
USER nobody
EXPOSE 5000
ENTRYPOINT ["aan"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
