import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Stands in for Amazon MSK: accepts a kafka-cluster:Connect URL with a correct Signature Version 4.
 * The access key id is the user, and its secret key is "secret-of-" and the id.
 */
public final class PresignedUrlValidator implements AuthenticateCallbackHandler {
    private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    @Override
    public void handle(Callback[] callbacks) throws IOException {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback validation) {
                try {
                    validate(validation);
                } catch (GeneralSecurityException error) {
                    throw new IOException(error);
                }
            }
        }
    }

    private static void validate(OAuthBearerValidatorCallback validation) throws GeneralSecurityException {
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(validation.tokenValue()), UTF_8));
        Map<String, String> query = new TreeMap<>();
        for (String pair : url.getRawQuery().split("&")) {
            query.put(pair.split("=")[0], pair.split("=")[1]);
        }
        query.remove("User-Agent");
        String signature = query.remove("X-Amz-Signature");
        String[] credential = URLDecoder.decode(query.get("X-Amz-Credential"), UTF_8).split("/", 2);
        String user = credential[0];
        String scope = credential[1];

        String sorted = query.entrySet().stream().map(Object::toString).collect(Collectors.joining("&"));
        String request = String.join("\n", "GET", "/", sorted, "host:" + url.getHost(), "", "host", sha256(""));
        byte[] key = ("AWS4secret-of-" + user).getBytes(UTF_8);
        for (String part : scope.split("/")) {
            key = hmac(key, part);
        }
        String signed = String.join("\n", "AWS4-HMAC-SHA256", query.get("X-Amz-Date"), scope, sha256(request));

        if (HexFormat.of().formatHex(hmac(key, signed)).equals(signature)
                && url.getHost().equals("kafka.us-east-1.amazonaws.com")
                && scope.endsWith("/us-east-1/kafka-cluster/aws4_request")
                && query.get("Action").equals("kafka-cluster%3AConnect")) {
            long now = System.currentTimeMillis();
            validation.token(new Token(validation.tokenValue(), Set.of(), now + 900_000, user, now));
        } else {
            validation.error("invalid_token", null, null);
        }
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}
}
