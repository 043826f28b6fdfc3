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
  package:
    runs-on: ubuntu-24.04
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
          name: deb
          path: dist
          if-no-files-found: error

  image-and-chart:
    runs-on: ubuntu-24.04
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
          docker save --output "dist/spark-offset-sync-$version-image.tar" "spark-offset-sync:$version"
      - run: helm package deploy/helm/spark-offset-sync --destination dist
      - uses: actions/upload-artifact@v6
        with:
          name: image-and-chart
          path: dist
          if-no-files-found: error

  listener:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: mvn --batch-mode -f listener package
      - uses: actions/upload-artifact@v6
        with:
          name: listener
          path: |
            listener/target/spark-offset-sync-listener.jar
            listener/spark_offset_sync.py
          if-no-files-found: error
