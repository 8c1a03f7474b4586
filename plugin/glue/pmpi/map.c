#include "pmpi.h"

bool threads;
pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;

static void link_entry(struct map *map, struct entry *entry)
{
    struct entry **bucket = &map->buckets[map_hash(entry->key) & (map->capacity - 1)];
    entry->next = *bucket;
    *bucket = entry;
}

void map_insert(struct map *map, struct entry *entry)
{
    if (map->count == map->capacity) {
        struct map old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : 16;
        map->buckets = glue_allocate(map->capacity, sizeof *map->buckets);
        for (size_t i = 0; i < old.capacity; i++)
            for (struct entry *moved = old.buckets[i], *next; moved; moved = next) {
                next = moved->next;
                link_entry(map, moved);
            }
        free(old.buckets);
    }
    link_entry(map, entry);
    map->count++;
}

void map_remove(struct map *map, struct entry *entry)
{
    if (!map->count)
        return;
    struct entry **link = &map->buckets[map_hash(entry->key) & (map->capacity - 1)];
    while (*link && *link != entry)
        link = &(*link)->next;
    if (*link) {
        *link = entry->next;
        map->count--;
    }
}

void map_list(const struct map *map, struct glue_handles *entries)
{
    for (size_t i = 0; i < map->capacity; i++)
        for (struct entry *entry = map->buckets[i]; entry; entry = entry->next)
            glue_handles_push(entries, (uintptr_t)entry);
}
