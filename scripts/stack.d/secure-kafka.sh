# shellcheck shell=bash
# One broker with its authorizer on and a listener for each way to log in.
#
# KAFKA_BOOTSTRAP is a plain listener for the superuser. Each other listener is exported as
# NAME_BOOTSTRAP. Certificates, stores and keytabs are in $SECURITY_DIR. A password is always
# "secret-of-" and the name of its user or store.

SECURE_LISTENERS=(TLS:SSL MUTUAL:SSL EXPIRED:SSL PLAIN:SASL_SSL SCRAM:SASL_SSL OAUTH:SASL_SSL IAM:SASL_SSL
  GOOGLE:SASL_SSL KERBEROS:SASL_PLAINTEXT)

secure-kafka_fetch() {
  has openssl || install_packages openssl
  kafka_fetch
  kdc_fetch
}

secure-kafka_start() {
  secure-kafka_fetch
  stack_export SECURITY_DIR "$STACK_DIR/security"
  mkdir -p "$SECURITY_DIR"
  kdc_start
  (
    cd "$SECURITY_DIR" || exit
    secure_make_certificates
    secure_make_token_key
    secure_make_keytabs
    side_by_side secure_make_stores secure_compile_plugins
  )
  secure_start_broker
}

secure_make_certificates() {
  local authority
  for authority in authority other-authority; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "/CN=$authority" \
      -keyout "$authority.key" -out "$authority.crt" 2>/dev/null
  done
  : >issued
  printf '%s\n' '[ca]' default_ca=test '[test]' database=issued new_certs_dir=. rand_serial=yes default_md=sha256 \
    unique_subject=no copy_extensions=copy policy=names '[names]' O=optional CN=supplied >ca.conf
  local expired=(-startdate 20200101000000Z -enddate 20200201000000Z)
  secure_issue broker /CN=broker authority subjectAltName=DNS:localhost
  secure_issue expired-broker /CN=broker authority subjectAltName=DNS:localhost "${expired[@]}"
  secure_issue intermediate /CN=intermediate authority basicConstraints=critical,CA:true
  secure_issue client /O=tests/CN=client intermediate extendedKeyUsage=clientAuth
  secure_issue expired-client /O=tests/CN=client authority extendedKeyUsage=clientAuth "${expired[@]}"
  secure_issue foreign-client /O=tests/CN=client other-authority extendedKeyUsage=clientAuth
  secure_issue stranger /O=tests/CN=stranger authority extendedKeyUsage=clientAuth
}

# secure_issue NAME SUBJECT ISSUER EXTENSION [FLAG]...: NAME.key, NAME.crt with its chain, and both in NAME.pem.
secure_issue() {
  openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "$2" -addext "$4" -keyout "$1.key" \
    -out "$1.csr" 2>/dev/null
  openssl ca -batch -notext -config ca.conf -days 30 -cert "$3.crt" -keyfile "$3.key" -in "$1.csr" -out "$1.crt" \
    "${@:5}" 2>/dev/null
  [[ $3 != intermediate ]] || cat intermediate.crt >>"$1.crt"
  cat "$1.key" "$1.crt" >"$1.pem"
}

# Java's own tool writes the stores, as it does for users. The legacy one has Java 8's ciphers.
secure_make_stores() {
  local keytool=(keytool "${JVM_FLAGS[@]/#/-J}" -noprompt)
  local import=(-importkeystore -srckeystore openssl.p12 -srcstorepass secret-of-keystore -srcalias client
    -deststorepass secret-of-keystore)
  local trust=(-importcert -file authority.crt -storepass secret-of-truststore)
  local no_mac=-J-Dkeystore.pkcs12.macAlgorithm=NONE
  openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in client.key -passout pass:secret-of-key -out client-encrypted.key
  openssl pkcs12 -export -in client.pem -name client -passout pass:secret-of-keystore -out openssl.p12
  {
    "${keytool[@]}" "${import[@]}" -destkeystore client.jks -deststoretype JKS -destkeypass secret-of-key
    "${keytool[@]}" "${import[@]}" -destkeystore client.p12
    "${keytool[@]}" "${import[@]}" -destkeystore client-legacy.p12 -J-Dkeystore.pkcs12.legacy
    cp client.p12 two-keys.p12
    "${keytool[@]}" "${import[@]}" -destkeystore two-keys.p12 -destalias second
    "${keytool[@]}" "${trust[@]}" -keystore trust.jks -storetype JKS
    "${keytool[@]}" "${trust[@]}" -keystore trust.p12
    # Java's own cacerts file is made like the first of these.
    "${keytool[@]}" "${trust[@]}" -keystore trust-open.p12 "$no_mac" -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE
    "${keytool[@]}" "${import[@]}" -destkeystore client-no-mac.p12 "$no_mac"
  } >keytool.log 2>&1 || die "keytool failed: $(<keytool.log)"
}

# The key that the tests' identity provider signs with, and its public half for the broker.
secure_make_token_key() {
  local modulus
  openssl genrsa -out token.key 2048 2>/dev/null
  modulus=$(openssl rsa -in token.key -noout -modulus | cut -d = -f 2 | basenc -d --base16 | basenc -w 0 --base64url)
  printf '{"keys":[{"kty":"RSA","kid":"test","alg":"RS256","e":"AQAB","n":"%s"}]}' "${modulus//=/}" >jwks.json
}

secure_make_keytabs() {
  kdc_add kafka/localhost "$PWD/broker.keytab"
  kdc_add kerberos "$PWD/kerberos.keytab"
  kdc_add kerberos/fixed "$PWD/fixed.keytab" -allow_renewable
  kdc_add kerberos/brief "$PWD/brief.keytab" -maxlife 10s
}

secure_compile_plugins() {
  javac "${JVM_FLAGS[@]/#/-J}" -Xlint:all,-path -Werror -proc:none -cp "$(kafka_class_path)" -d plugins \
    "$ROOT"/tests/security/broker/*.java
}

secure_start_broker() {
  local at=$SECURITY_DIR entry address listeners=() common=org.apache.kafka.common.security
  for entry in "${SECURE_LISTENERS[@]}"; do
    address=localhost:$(free_port)
    listeners+=("${entry%:*}://$address")
    stack_export "${entry%:*}_BOOTSTRAP" "$address"
  done
  local properties=(
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer super.users=User:admin
    listener.name.{plaintext,controller}.principal.builder.class=AdminPrincipalBuilder
    auto.create.topics.enable=true
    # Sessions are short, so that an old password, token or ticket soon stops working.
    connections.max.reauth.ms=5000
    ssl.{key,trust}store.type=PEM "ssl.keystore.location=$at/broker.pem" "ssl.truststore.location=$at/authority.crt"
    listener.name.mutual.ssl.client.auth=required
    "listener.name.expired.ssl.keystore.location=$at/expired-broker.pem"

    listener.name.plain.sasl.enabled.mechanisms=PLAIN
    "listener.name.plain.plain.sasl.jaas.config=$common.plain.PlainLoginModule required \
      user_plain=\"secret-of-plain\" user_audited=\"secret-of-audited\" user_restricted=\"secret-of-restricted\" \
      user_awkward=\"secret-of-\\\\\"\\\\\\\\ ;=#\\u00e9\\ud83d\\udd11\";"

    "listener.name.scram.sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512"
    listener.name.scram.scram-sha-{256,512}".sasl.jaas.config=$common.scram.ScramLoginModule required;"

    listener.name.{oauth,iam,google}.sasl.enabled.mechanisms=OAUTHBEARER
    listener.name.{oauth,iam,google}".oauthbearer.sasl.jaas.config=$common.oauthbearer.OAuthBearerLoginModule required;"
    listener.name.oauth.oauthbearer.sasl.server.callback.handler.class=ClusterTokenValidator
    listener.name.iam.oauthbearer.sasl.server.callback.handler.class=PresignedUrlValidator
    listener.name.google.oauthbearer.sasl.server.callback.handler.class=GoogleTokenValidator
    "sasl.oauthbearer.jwks.endpoint.url=file://$at/jwks.json" sasl.oauthbearer.expected.audience=kafka
    sasl.oauthbearer.expected.issuer=tests sasl.oauthbearer.clock.skew.seconds=0

    listener.name.kerberos.sasl.enabled.mechanisms=GSSAPI sasl.kerberos.service.name=kafka
    "listener.name.kerberos.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
      useKeyTab=true storeKey=true keyTab=\"$at/broker.keytab\" principal=\"kafka/localhost@$KDC_REALM\";"
  )
  # shellcheck disable=SC2034 # kafka_start reads these.
  local KAFKA_FORMAT_FLAGS=(
    --add-scram 'SCRAM-SHA-256=[name=scram,password=secret-of-scram]'
    --add-scram 'SCRAM-SHA-512=[name=scram,password=secret-of-scram]'
  ) KAFKA_JVM_FLAGS=(
    "-Djava.security.krb5.conf=$KRB5_CONFIG" "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://$at/jwks.json"
  )
  KAFKA_LISTENERS=$(IFS=, && echo "${listeners[*]}") KAFKA_PROTOCOLS=$(IFS=, && echo "${SECURE_LISTENERS[*]}") \
    KAFKA_PLUGINS=$at/plugins kafka_start "${properties[@]}"
}
