# Builds the release artefacts and attaches them to the run. It publishes nothing.
name: Release artefacts

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  SPARK_OFFSET_SYNC_REVISION: ${{ github.sha }}

jobs:
  portable:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/portable --output dist
      - name: Install the wheel on a system with glibc 2.17
        run: |
          docker run --rm --volume "$PWD/dist:/dist:ro" "quay.io/pypa/manylinux2014_$(uname -m)" sh -ec \
            'python3.12 -m venv /venv; /venv/bin/pip install --no-index /dist/*.whl; /venv/bin/spark-offset-sync --version'
      - uses: actions/upload-artifact@v6
        with:
          name: portable-${{ runner.arch }}
          path: dist
          if-no-files-found: error

  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The oldest Debian that the package is for.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Compare the tag with the version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: scripts/deb --output dist
        env:
          DEB_MAINTAINER: ${{ vars.DEB_MAINTAINER }}
      - uses: actions/upload-artifact@v6
        with:
          name: deb-${{ runner.arch }}
          path: dist
          if-no-files-found: error

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image
        run: |
          version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
          docker build --build-arg SPARK_OFFSET_SYNC_REVISION --tag "spark-offset-sync:$version" .
          docker run --rm --read-only "spark-offset-sync:$version" --version
          mkdir dist
          docker save --output "dist/spark-offset-sync-$version-image-$(uname -m).tar" "spark-offset-sync:$version"
      - uses: actions/upload-artifact@v6
        with:
          name: image-${{ runner.arch }}
          path: dist
          if-no-files-found: error

  chart-and-listener:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: helm package deploy/helm/spark-offset-sync --destination dist
      - run: mvn --batch-mode -f listener package
      - run: cp listener/target/spark-offset-sync-listener.jar listener/spark_offset_sync.py dist
      - uses: actions/upload-artifact@v6
        with:
          name: chart-and-listener
          path: dist
          if-no-files-found: error

  checksums:
    needs: [portable, package, image, chart-and-listener]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: (cd dist && sha256sum -- *) >SHA256SUMS
      - uses: actions/upload-artifact@v6
        with:
          name: checksums
          path: SHA256SUMS
          if-no-files-found: error
