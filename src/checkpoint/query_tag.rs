//! A short stand-in for a query's id. The mark stores it, so its rules never change.

/// Tells one query from another: the first eight digits of the id that Spark gave it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display,
)]
#[display("{_0:08x}")]
pub struct QueryTag(pub u32);

impl QueryTag {
    pub fn of(query_id: Option<&str>) -> Self {
        let Some(id) = query_id else { return Self(0) };
        // Spark's ids are random UUIDs.
        let tag = id.split_once('-').and_then(|(digits, _)| Self::parse(digits));
        tag.unwrap_or_else(|| Self::hash_of(id))
    }

    /// FNV-1a, which no Rust release can change.
    pub fn hash_of(text: &str) -> Self {
        let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        Self(text.bytes().fold(0x811c_9dc5, mix))
    }

    pub fn parse(digits: &str) -> Option<Self> {
        u32::from_str_radix(digits, 16)
            .ok()
            .filter(|_| digits.len() == 8 && !digits.starts_with('+'))
            .map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_is_no_uuid_gets_a_stable_tag() {
        assert_eq!(QueryTag::of(Some("a")).to_string(), "e40c292c");
        assert_eq!(QueryTag::of(None).to_string(), "00000000");
    }
}
