import org.apache.kafka.common.security.auth.AuthenticationContext;
import org.apache.kafka.common.security.auth.KafkaPrincipal;
import org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder;

/** Makes everyone on a listener the superuser, so that ANONYMOUS on the others needs ACLs. */
public final class AdminPrincipalBuilder extends DefaultKafkaPrincipalBuilder {
    public AdminPrincipalBuilder() {
        super(null, null);
    }

    @Override
    public KafkaPrincipal build(AuthenticationContext context) {
        return new KafkaPrincipal(KafkaPrincipal.USER_TYPE, "admin");
    }
}
