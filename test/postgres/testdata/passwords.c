/*
 * A PostgreSQL module that refuses passwords as hosted servers do. By default it refuses hashed ones when the
 * transaction commits, with an internal error, as Neon does. With REFUSE_PLAIN, it refuses plain ones at once, and
 * carelessly quotes them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/user.h"
#include "fmgr.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static bool saw_hash;

static void
check_password(const char *role, const char *password, PasswordType type, Datum valid_until, bool forever)
{
	saw_hash |= type != PASSWORD_TYPE_PLAINTEXT;
#ifdef REFUSE_PLAIN
	if (type == PASSWORD_TYPE_PLAINTEXT)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the password %s has no capital letter", password)));
#endif
}

static void
end_transaction(XactEvent event, void *unused)
{
	bool		refuse = saw_hash && event == XACT_EVENT_PRE_COMMIT;

	saw_hash = false;
	if (refuse)
		elog(ERROR, "this server only supports being given plaintext passwords");
}

void
_PG_init(void)
{
	check_password_hook = check_password;
	RegisterXactCallback(end_transaction, NULL);
}
