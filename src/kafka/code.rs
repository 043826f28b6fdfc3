//! An error code of a broker or of librdkafka.

pub use rdkafka::types::RDKafkaErrorCode as Named;
use rdkafka::types::RDKafkaRespErr;

pub use self::Code::Known;

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Code {
    Known(Named),
    /// Brokers keep adding codes.
    #[display("error code {_0}")]
    Other(i32),
}

impl Code {
    /// `None` for zero, which means success.
    pub fn new(number: i32) -> Option<Self> {
        // The enum's last value only marks its end, and a broker means something else by that number.
        let code = match RDKafkaRespErr::try_from(number) {
            Ok(RDKafkaRespErr::RD_KAFKA_RESP_ERR_END_ALL) | Err(_) => Self::Other(number),
            Ok(known) => Self::Known(known.into()),
        };
        (number != 0).then_some(code)
    }

    pub fn is_any(self, named: &[Named]) -> bool {
        matches!(self, Self::Known(own) if named.contains(&own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_shown_by_its_name_or_else_by_its_number() {
        assert!(Code::new(16).unwrap().to_string().starts_with("NotCoordinator"));
        for number in [109, RDKafkaRespErr::RD_KAFKA_RESP_ERR_END_ALL as i32, 177, -32768] {
            assert_eq!(Code::new(number).unwrap().to_string(), format!("error code {number}"));
        }
    }
}
