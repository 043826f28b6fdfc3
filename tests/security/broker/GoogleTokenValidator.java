import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;

/**
 * Stands in for Google Managed Kafka: accepts an access token in the wrapping that Google's handler
 * makes. The access token must be "secret-of-" and the subject. The user is the subject up to its @.
 */
public final class GoogleTokenValidator implements AuthenticateCallbackHandler {
    @Override
    public void handle(Callback[] callbacks) throws IOException {
        if (!(callbacks[0] instanceof OAuthBearerValidatorCallback validation)) {
            return;
        }
        String[] parts = validation.tokenValue().split("\\.");
        JsonNode header = new ObjectMapper().readTree(decode(parts[0]));
        JsonNode claims = new ObjectMapper().readTree(decode(parts[1]));
        String subject = claims.path("sub").asText();
        long end = claims.path("exp").asLong() * 1000;
        if (header.path("alg").asText().equals("GOOG_OAUTH2_TOKEN")
                && claims.path("scope").asText().equals("kafka")
                && end > System.currentTimeMillis()
                && decode(parts[2]).equals("secret-of-" + subject)) {
            String user = subject.split("@")[0];
            validation.token(new BasicOAuthBearerToken(validation.tokenValue(), Set.of(), end, user, null));
        } else {
            validation.error("invalid_token", null, null);
        }
    }

    private static String decode(String part) {
        return new String(Base64.getUrlDecoder().decode(part), UTF_8);
    }

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}
}
