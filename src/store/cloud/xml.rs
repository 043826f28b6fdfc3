//! Reads the XML that the clouds answer with.

use roxmltree::Node;

/// A key may hold control characters that XML forbids, and S3 sends them anyway. One of them
/// would fail the whole document. Each becomes a tab, which is legal XML and still no usable name.
pub fn with_legal_characters(xml: &str) -> String {
    let is_illegal = |c: char| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    let xml = xml.trim_start().replace(is_illegal, "\t");
    let mut pieces = xml.split("&#");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |legal, piece| match piece.split_once(';') {
        Some((number, rest)) if character(number).is_some_and(is_illegal) => legal + "\t" + rest,
        _ => legal + "&#" + piece,
    })
}

/// What the number in a reference such as `&#x1B;` stands for.
fn character(number: &str) -> Option<char> {
    let code =
        number.strip_prefix('x').map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
    char::from_u32(code.ok()?)
}

/// The text of the first element called `name` below `node`.
pub fn text_of<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.descendants().find(|element| element.has_tag_name(name))?.text()
}
