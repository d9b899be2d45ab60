"""A run as tables: `Result`, joins, rates and sample sizes."""
