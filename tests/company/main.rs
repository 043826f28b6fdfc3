//! One glob over a company's jobs, on two clusters.
