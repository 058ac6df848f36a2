"""A Kafka topic of JSON events."""
