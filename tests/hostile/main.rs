//! Hostile input against the release build, beside a healthy query.
