plans:
- name: small
  connectionLimit: 20
  statementTimeout: 1m
  extensions: &extensions [btree_gin, btree_gist, citext, hstore, pg_trgm, pgcrypto, unaccent, uuid-ossp]
- name: large
  connectionLimit: 80
  statementTimeout: 15m
  extensions: *extensions
