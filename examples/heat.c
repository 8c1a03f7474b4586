/* Heat diffusion on a square plate with cold edges, in plain C and MPI. It knows nothing of oxcoll.
 *
 *     heat [EDGE [STEPS]]
 *
 * Each implicit time step solves (1 + X + Y) u = u_old by conjugate gradients, X and Y being the scaled second
 * differences along the two axes. The preconditioner is (1 + X)(1 + Y): tridiagonal solves along one axis, a global
 * transpose, the same along the other axis, and a transpose back.
 *
 * A rank holds `width` whole columns of the grid, as `edge` rows of `width` numbers.
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define PI 3.14159265358979323846
/* The diffusivity times the time step, over the square of the grid's spacing. */
#define RATE 32.0
#define TOLERANCE 1e-10
#define MOST_ITERATIONS 1000

struct plate {
    MPI_Comm line;
    int rank, edge, width;
    size_t cells;
    /* A width x width tile, walked row by row and column by column. */
    MPI_Datatype tile, transposed_tile;
    /* The reciprocal pivots of 1 + X, which is also 1 + Y. */
    double *pivots;
    /* My first and last columns, and the columns beside them. */
    double *borders, *halo;
    double *residual, *direction, *product, *transposed;
};

static double *zeros(size_t count) {
    double *numbers = calloc(count, sizeof *numbers);
    if (!numbers) {
        fprintf(stderr, "heat: no memory for %zu numbers\n", count);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return numbers;
}

static void make_tile_types(struct plate *p) {
    MPI_Datatype column, columns;
    MPI_Aint tile_bytes = (MPI_Aint)sizeof(double) * p->width * p->width;
    MPI_Type_contiguous(p->width * p->width, MPI_DOUBLE, &p->tile);
    MPI_Type_vector(p->width, 1, p->width, MPI_DOUBLE, &column);
    MPI_Type_create_hvector(p->width, 1, sizeof(double), column, &columns);
    MPI_Type_create_resized(columns, 0, tile_bytes, &p->transposed_tile);
    MPI_Type_commit(&p->tile);
    MPI_Type_commit(&p->transposed_tile);
    MPI_Type_free(&column);
    MPI_Type_free(&columns);
}

/* The edge is rounded up to a multiple of the ranks. */
static struct plate make_plate(int edge) {
    struct plate p;
    int ranks, periodic = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &p.line);
    MPI_Comm_rank(p.line, &p.rank);
    p.width = (edge + ranks - 1) / ranks;
    p.edge = p.width * ranks;
    p.cells = (size_t)p.edge * p.width;
    make_tile_types(&p);

    p.pivots = zeros(p.edge);
    for (int row = 0; row < p.edge; row++)
        p.pivots[row] = 1 / (1 + 2 * RATE - (row ? RATE * RATE * p.pivots[row - 1] : 0));
    p.borders = zeros(2 * (size_t)p.edge);
    p.halo = zeros(2 * (size_t)p.edge);
    p.residual = zeros(p.cells);
    p.direction = zeros(p.cells);
    p.product = zeros(p.cells);
    p.transposed = zeros(p.cells);
    return p;
}

static void free_plate(struct plate *p) {
    double *arrays[] = {p->pivots, p->borders, p->halo, p->residual, p->direction, p->product, p->transposed};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
    MPI_Type_free(&p->tile);
    MPI_Type_free(&p->transposed_tile);
    MPI_Comm_free(&p->line);
}

static double dot(const struct plate *p, const double *a, const double *b) {
    /* Independent sums, which the compiler may keep in vector registers. */
    enum { LANES = 8 };
    double lanes[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= p->cells; i += LANES)
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < p->cells; i++) sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, p->line);
    return sum;
}

/* to = keep * to + scale * from */
static void blend(size_t count, double *to, double keep, double scale, const double *from) {
    for (size_t i = 0; i < count; i++) to[i] = keep * to[i] + scale * from[i];
}

/* result = (1 + X + Y) u. Beyond the plate's edges the halo stays zero. */
static void diffuse(const struct plate *p, const double *u, double *result) {
    int width = p->width, last = width - 1;
    for (int row = 0; row < p->edge; row++) {
        p->borders[row] = u[(size_t)row * width];
        p->borders[p->edge + row] = u[(size_t)row * width + last];
    }
    MPI_Neighbor_alltoall(p->borders, p->edge, MPI_DOUBLE, p->halo, p->edge, MPI_DOUBLE, p->line);

    for (int row = 0; row < p->edge; row++, u += width, result += width) {
        double before = p->halo[row], after = p->halo[p->edge + row];
        result[0] = (1 + 4 * RATE) * u[0] - RATE * (before + (last ? u[1] : after));
        for (int i = 1; i < last; i++) result[i] = (1 + 4 * RATE) * u[i] - RATE * (u[i - 1] + u[i + 1]);
        if (last) result[last] = (1 + 4 * RATE) * u[last] - RATE * (u[last - 1] + after);
        if (row > 0) blend(width, result, 1, -RATE, u - width);
        if (row < p->edge - 1) blend(width, result, 1, -RATE, u + width);
    }
}

/* Thomas's algorithm on all my columns at once. */
static void solve_columns(const struct plate *p, double *u) {
    size_t width = p->width;
    for (size_t i = 0; i < width; i++) u[i] *= p->pivots[0];
    for (int row = 1; row < p->edge; row++)
        blend(width, u + row * width, p->pivots[row], RATE * p->pivots[row], u + (row - 1) * width);
    for (int row = p->edge - 2; row >= 0; row--)
        blend(width, u + row * width, 1, RATE * p->pivots[row], u + (row + 1) * width);
}

static void transpose(const struct plate *p, const double *from, double *to) {
    MPI_Alltoall(from, 1, p->tile, to, 1, p->transposed_tile, p->line);
}

static void precondition(const struct plate *p, const double *residual, double *result) {
    transpose(p, residual, p->transposed);
    solve_columns(p, p->transposed);
    transpose(p, p->transposed, result);
    solve_columns(p, result);
}

/* Advances u by one step, starting from u itself. Returns the iterations that it took. */
static int step(const struct plate *p, double *u) {
    diffuse(p, u, p->residual);
    blend(p->cells, p->residual, -1, 1, u);
    double enough = TOLERANCE * TOLERANCE * dot(p, u, u), previous = 0;
    int iteration = 0;
    for (; iteration < MOST_ITERATIONS; iteration++) {
        precondition(p, p->residual, p->product);
        double error = dot(p, p->residual, p->product);
        if (error <= enough) break;
        blend(p->cells, p->direction, iteration ? error / previous : 0, 1, p->product);
        previous = error;

        diffuse(p, p->direction, p->product);
        double length = error / dot(p, p->direction, p->product);
        blend(p->cells, u, 1, length, p->direction);
        blend(p->cells, p->residual, 1, -length, p->product);
    }
    return iteration;
}

static double hot_patch(double x, double y) { return x > 0.2 && x < 0.5 && y > 0.3 && y < 0.9 ? 100 : 0; }
static double slowest_mode(double x, double y) { return sin(PI * x) * sin(PI * y); }

static double *sample(const struct plate *p, double (*function)(double x, double y)) {
    double *u = zeros(p->cells), spacing = 1.0 / (p->edge + 1);
    for (int row = 0; row < p->edge; row++)
        for (int i = 0; i < p->width; i++)
            u[(size_t)row * p->width + i] = function((p->rank * p->width + i + 1) * spacing, (row + 1) * spacing);
    return u;
}

/* A whole number from `least` to `most`, or else -1. */
static int number(const char *text, int least, int most) {
    char *end;
    long value = strtol(text, &end, 10);
    return *end || value < least || value > most ? -1 : (int)value;
}

static int simulate(int edge, int steps) {
    struct plate p = make_plate(edge);
    double *u = sample(&p, hot_patch), *mode = sample(&p, slowest_mode);
    /* The slowest mode is an eigenvector, so theory says how much of it will be left. */
    double decay = 1 + 4 * RATE * (1 - cos(PI / (p.edge + 1)));
    double expected = dot(&p, u, mode) * pow(decay, -steps);

    long iterations = 0;
    double start = MPI_Wtime();
    for (int i = 0; i < steps; i++) iterations += step(&p, u);
    double seconds = MPI_Wtime() - start;

    double norm = sqrt(dot(&p, u, u)), found = dot(&p, u, mode);
    int is_right = fabs(found - expected) <= 1e-6 * expected + 1e-100;
    if (p.rank == 0) {
        printf("grid: %d x %d\nsteps: %d\niterations: %ld\n", p.edge, p.edge, steps, iterations);
        printf("norm: %.12e\nseconds: %.3f\n", norm, seconds);
        if (!is_right) fprintf(stderr, "heat: the slowest mode is %.9e, and should be %.9e\n", found, expected);
    }
    free(u);
    free(mode);
    free_plate(&p);
    return is_right ? 0 : 1;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int edge = argc > 1 ? number(argv[1], 4, 32768) : 256, steps = argc > 2 ? number(argv[2], 1, 1000000) : 250;
    int rank, status = 2;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc <= 3 && edge > 0 && steps > 0) status = simulate(edge, steps);
    else if (rank == 0) fprintf(stderr, "usage: heat [EDGE (4 to 32768) [STEPS (1 to 1000000)]]\n");
    MPI_Finalize();
    return status;
}
