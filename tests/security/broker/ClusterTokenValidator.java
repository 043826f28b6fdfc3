import java.io.IOException;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler;

/** Kafka's own token check, plus a SASL extension that must be sent, as on Confluent Cloud. */
public final class ClusterTokenValidator extends OAuthBearerValidatorCallbackHandler {
    @Override
    public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
        super.handle(callbacks);
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerExtensionsValidatorCallback extensions
                    && !"lkc-1".equals(extensions.inputExtensions().map().get("logicalCluster"))) {
                extensions.error("logicalCluster", "must be lkc-1");
            }
        }
    }
}
