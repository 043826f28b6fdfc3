//! Stores that Java's keytool wrote are tested in the security suite.

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::symm::Cipher;
use openssl::x509::{X509, X509Name};
use proptest::prelude::*;

use super::super::testing::{resolve, seeded};
use super::fault::Fault;
use super::store;
use super::*;

struct Holder {
    key: PKey<Private>,
    certificate: X509,
}

impl Holder {
    fn new(common_name: &str, issuer: Option<&Self>) -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_text("O", "Acme, Inc").unwrap();
        name.append_entry_by_text("CN", common_name).unwrap();
        let name = name.build();
        let mut builder = X509::builder().unwrap();
        builder.set_subject_name(&name).unwrap();
        builder.set_issuer_name(issuer.map_or(&name, |i| i.certificate.subject_name())).unwrap();
        builder.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
        builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256()).unwrap();
        Self { key, certificate: builder.build() }
    }

    fn certificate_pem(&self) -> String {
        String::from_utf8(self.certificate.to_pem().unwrap()).unwrap()
    }

    fn key_pem(&self) -> String {
        String::from_utf8(self.key.private_key_to_pem_pkcs8().unwrap()).unwrap()
    }
}

fn tls(table: &[(&str, &str)]) -> Result<Tls, Problem> {
    let table =
        table.iter().map(|(key, value)| ((*key).into(), crate::secret::Secret::new(*value)));
    Tls::take(&mut Keys::load(None, &table.collect())?)
}

#[test]
fn certificates_and_host_names_are_verified_unless_turned_off() {
    let checks = |table: &[(&str, &str)]| {
        let tls = tls(table).unwrap();
        (tls.verifies_certificate, tls.verifies_host)
    };
    assert_eq!(checks(&[]), (true, true));
    assert_eq!(checks(&[("ssl.endpoint.identification.algorithm", "")]), (true, false));
    assert_eq!(checks(&[("enable.ssl.certificate.verification", "false")]), (false, true));
}

#[test]
fn the_chain_starts_at_the_key_and_leaves_out_strangers() {
    let root = Holder::new("root", None);
    let middle = Holder::new("middle", Some(&root));
    let client = Holder::new("client", Some(&middle));
    let jumbled = [&root, &Holder::new("stranger", None), &client, &middle, &root];
    let one_line = jumbled.map(Holder::certificate_pem).concat().replace('\n', " ");
    let table = [
        ("ssl.keystore.key", &*client.key_pem().replace('\n', "")),
        ("ssl.keystore.certificate.chain", &one_line),
    ];
    let identity = tls(&table).unwrap().identity.unwrap();
    assert_eq!(identity.chain_pem, [&client, &middle, &root].map(Holder::certificate_pem).concat());
    assert_eq!(identity.subject, r"CN=client,O=Acme\, Inc");
}

#[test]
fn a_key_needs_its_own_certificate_and_password() {
    let client = Holder::new("client", None);
    let traditional =
        client.key.ec_key().unwrap().private_key_to_pem_passphrase(Cipher::aes_128_cbc(), b"right");
    let key = String::from_utf8(traditional.unwrap()).unwrap();
    let with = |password, holder: &Holder| {
        let certificate = holder.certificate_pem();
        tls(&[
            ("ssl.key.pem", &key),
            ("ssl.key.password", password),
            ("ssl.certificate.pem", &certificate),
        ])
    };
    assert_eq!(
        with("right", &client).unwrap().identity.unwrap().key_pem.expose(),
        client.key_pem()
    );
    assert_eq!(with("wrong", &client).unwrap_err().next, "Correct ssl.key.password");
    assert_eq!(with("", &client).unwrap_err().next, "Correct ssl.key.password");
    let mismatch = with("right", &Holder::new("other", None)).unwrap_err();
    assert!(mismatch.what.ends_with("no certificate given belongs to"));
}

#[test]
fn settings_differ_when_a_file_gets_new_content() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("authority.pem");
    for location in [&file, folder.path()] {
        let table = [("ssl.ca.location", location.to_str().unwrap())];
        let read = || resolve("security.protocol=SSL", &table).unwrap();
        std::fs::write(&file, Holder::new("old", None).certificate_pem()).unwrap();
        let old = read();
        assert_eq!(read(), old);
        std::fs::write(&file, Holder::new("new", None).certificate_pem()).unwrap();
        assert_ne!(read(), old);
    }
}

#[test]
fn java_cipher_suites_get_their_openssl_names() {
    let suites = "TLS_AES_128_GCM_SHA256, TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384";
    let tls = tls(&[("ssl.cipher.suites", suites)]).unwrap();
    assert_eq!(tls.native["ssl.cipher.suites"], "ECDHE-RSA-AES256-GCM-SHA384");
}

/// A JKS trust store of one certificate, whose password is "é".
fn trust_store() -> Vec<u8> {
    let der = Holder::new("root", None).certificate.to_der().unwrap();
    let header =
        b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x01\0\0\0\x02\0\x01a\0\0\0\0\0\0\0\0\0\x05X.509";
    let body = [&header[..], &(der.len() as u32).to_be_bytes(), &der].concat();
    let digest = openssl::sha::sha1(&[&b"\0\xe9Mighty Aphrodite"[..], &body].concat());
    [&body[..], &digest].concat()
}

#[test]
fn a_jks_trust_store_opens_with_its_password_or_with_none() {
    let store = trust_store();
    let count = |password| store::certificates(&store, password).map(|found| found.len());
    assert_eq!(
        [count(Some("é")), count(None), count(Some("e"))],
        [Ok(1), Ok(1), Err(Fault::StorePassword)]
    );
    assert_eq!(store::key(&store, Some("é"), None).unwrap_err(), Fault::NoKey);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_changed_or_shortened_jks_store_is_refused(at in any::<prop::sample::Index>(), flip in 1..=u8::MAX) {
        let mut store = trust_store();
        let at = at.index(store.len());
        prop_assert!(store::certificates(&store[..at], None).is_err());
        store[at] ^= flip;
        prop_assert!(store::certificates(&store, Some("é")).is_err());
    }
}
