"""Online recommendations and change points on Kafka."""
