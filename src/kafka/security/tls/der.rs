//! The little of ASN.1's DER encoding that key stores need.

use bytes::Buf;

/// Reads one DER value of any type, and gives what is inside it.
pub fn content<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let _tag = input.try_get_u8().ok()?;
    let length = match input.try_get_u8().ok()? {
        short @ ..=0x7f => u64::from(short),
        long @ 0x81..=0x84 => input.try_get_uint(usize::from(long - 0x80)).ok()?,
        _ => return None,
    };
    input.split_off(..usize::try_from(length).ok()?)
}

pub const OCTET_STRING: u8 = 0x04;
pub const SEQUENCE: u8 = 0x30;

pub fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let digits = &length[length.iter().take_while(|byte| **byte == 0).count()..];
    match u8::try_from(content.len()) {
        Ok(short @ ..=0x7f) => [&[tag, short], content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, content].concat(),
    }
}
