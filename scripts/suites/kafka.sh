# shellcheck shell=bash
# The daemon against a real broker, with checkpoints that the tests write.

suite_fetch() { kafka_fetch; }

# Creation is on, as in many real clusters, so that a topic made by accident would show.
suite_start() { kafka_start auto.create.topics.enable=true; }
