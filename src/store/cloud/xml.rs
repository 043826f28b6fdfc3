//! Reads the XML that the clouds answer with.

use roxmltree::Node;

/// A key may hold control characters that XML forbids, and S3 sends them anyway. One of them
/// would fail the whole document. Each becomes a tab, which is legal XML and still no usable name.
pub fn with_legal_characters(xml: &str) -> String {
    let is_illegal = |c: char| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    let mut legal = xml.trim_start().replace(is_illegal, "\t");
    let references = legal.match_indices("&#").filter_map(|(start, _)| {
        let (length, character) = reference(&legal[start..])?;
        is_illegal(character).then_some(start..start + length)
    });
    for range in references.collect::<Vec<_>>() {
        // Padding keeps the length, so the later ranges stay right.
        let tab = format!("&#{:0>1$};", 9, range.len() - "&#;".len());
        legal.replace_range(range, &tab);
    }
    legal
}

/// The length and meaning of the reference, such as `&#x1B;`, that `text` starts with.
fn reference(text: &str) -> Option<(usize, char)> {
    let end = text.bytes().take(16).position(|byte| byte == b';')?;
    let number = &text["&#".len()..end];
    let code = match number.strip_prefix('x') {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => number.parse(),
    };
    Some((end + 1, char::from_u32(code.ok()?)?))
}

/// The text of the first element called `name` below `node`.
pub fn text_of<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.descendants().find(|element| element.has_tag_name(name))?.text()
}
